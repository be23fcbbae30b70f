"""The encoder as a feature, and the finding of its weights."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from making import UTM, at, noise, read_map
from tiny_encoder import tiny_encoder, write_encoder  # noqa: F401

import standwise
from standwise import StandwiseError
from standwise.pipeline.features import encoder_weights
from standwise.pipeline.features.encoder_weights import find_weights, folder_of

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
pytestmark = pytest.mark.usefixtures("tiny_encoder")
IMAGE = noise(3, 32, 48)


def encode(spec, path):
    standwise.features(
        standwise.Image(IMAGE, at(), UTM),
        features=[spec],
        cell=16,
        bands="red,green,blue",
        output=path,
    )
    return read_map(path)


@pytest.mark.parametrize("kind", ["transformer", "convolutions"])
def test_cells_match_transformers_itself(tmp_path, kind):
    folder = tmp_path / "weights"
    if kind == "transformer":
        write_encoder(folder)
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 12], depths=[1, 1])
        with torch.random.fork_rng():
            torch.manual_seed(0)
            transformers.ResNetModel(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_mean": [0.2, 0.4, 0.6], "image_std": [0.3, 0.3, 0.3]}'
    )
    ours = encode(f"encoder:size=16,weights={folder}", tmp_path / "f.tif")
    cells = IMAGE.reshape(3, 2, 16, 3, 16).transpose(1, 3, 0, 2, 4).reshape(6, 3, 16, 16)
    pixels = (cells / 255 - np.array([0.2, 0.4, 0.6])[:, None, None]) / 0.3
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(folder)
        theirs = model(torch.tensor(pixels).float()).pooler_output.flatten(1).numpy()
    # Half precision may round, but by far less than the cells differ.
    error = np.abs(ours.reshape(-1, 6).T - theirs).mean()
    assert error < 0.15 * np.abs(theirs - np.roll(theirs, 1, axis=0)).mean()


def test_weights_are_known_by_their_checksum(tmp_path, monkeypatch):
    weights = find_weights(str(write_encoder(tmp_path / "first", seed=1)), None)
    shutil.move(tmp_path / "first", tmp_path / "moved")
    write_encoder(tmp_path / "first", seed=2)
    with pytest.raises(StandwiseError, match=r"has changed\. Set STANDWISE_ENCODER"):
        folder_of(weights)
    monkeypatch.setenv("STANDWISE_ENCODER", str(tmp_path / "moved"))
    assert folder_of(weights) == tmp_path / "moved"


def test_hub_weights_are_pinned_to_their_commit(tmp_path, monkeypatch):
    snapshot, asked = write_encoder(tmp_path / "0123abc", seed=3), []
    (snapshot / "preprocessor_config.json").write_text("{}")
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda name, revision, **_: asked.append(revision) or snapshot,
    )
    weights = find_weights("someone/pinned", None)
    assert (weights.name, weights.revision) == ("someone/pinned", "0123abc")
    assert folder_of(weights) == snapshot
    assert asked == [None, "0123abc"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A mock hub with one commit, of which the cache lacks the preprocessor file."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    remote = write_encoder(tmp_path / "remote")
    snapshot = shutil.copytree(remote, tmp_path / "4567def")
    (remote / "preprocessor_config.json").write_text('{"image_std": [0.5, 0.5, 0.5]}')
    state = SimpleNamespace(remote=remote, snapshot=snapshot, is_online=True)
    state.name = f"mock/{tmp_path.name}"

    def download_snapshot(name, revision, allow_patterns, local_files_only=False):
        if state.is_online and not local_files_only:
            assert revision == snapshot.name
            shutil.copytree(remote, snapshot, dirs_exist_ok=True)
        return snapshot

    def download_file(*arguments, **options):
        raise LocalEntryNotFoundError("offline")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_file)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    return state


@pytest.mark.parametrize("missing_name", ["preprocessor_config.json", "config.json"])
def test_partial_snapshot_is_completed(hub, missing_name):
    shutil.copy(hub.remote / "preprocessor_config.json", hub.snapshot)
    (hub.snapshot / missing_name).unlink()
    assert find_weights(hub.name, None).checksum == find_weights(str(hub.remote), None).checksum


def test_partial_snapshot_stops_training_offline(hub):
    hub.is_online = False
    with pytest.raises(StandwiseError, match="could not be fetched"):
        find_weights(hub.name, None)


def test_weights_of_partial_snapshot_keep_their_normalisation(hub):
    checksum = find_weights(str(hub.snapshot), None).checksum
    shutil.copy(hub.remote / "preprocessor_config.json", hub.snapshot)
    weights = encoder_weights.Weights(name=hub.name, revision="4567def", checksum=checksum)
    assert encoder_weights.find_preprocessor(folder_of(weights), checksum) is None


def test_masked_autoencoder_sees_every_patch(tmp_path):
    config = transformers.ViTMAEConfig(
        hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2,
        patch_size=4, image_size=16, initializer_range=0.3,
    )  # fmt: skip
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.ViTMAEModel(config).eval()
    model.save_pretrained(tmp_path / "mae")
    (tmp_path / "mae/preprocessor_config.json").write_text(
        '{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}'
    )
    spec = f"encoder:size=16,weights={tmp_path / 'mae'}"
    first, second = (encode(spec, tmp_path / name) for name in ("a.tif", "b.tif"))
    np.testing.assert_array_equal(first, second)
    model.config.mask_ratio = 0.0
    with torch.no_grad():
        states = model(torch.tensor(IMAGE[None, :, :16, :16] / 127.5 - 1).float()).last_hidden_state
    np.testing.assert_allclose(first[:, 0, 0], states[0, 0], atol=0.1)


def test_no_network_or_library_is_explained(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(StandwiseError, match="encoder:weights=FOLDER"):
        encode("encoder:weights=someone/absent", tmp_path / "f.tif")
    with pytest.raises(StandwiseError, match=r"needs config\.json"):
        encode(f"encoder:weights={tmp_path}", tmp_path / "f.tif")
    (write_encoder(tmp_path / "cut") / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(StandwiseError, match="cannot be loaded"):
        encode(f"encoder:weights={tmp_path / 'cut'}", tmp_path / "f.tif")
    monkeypatch.setattr(encoder_weights, "find_spec", lambda name: None)
    with pytest.raises(StandwiseError, match="pip install"):
        encode("encoder", tmp_path / "f.tif")
