"""The colours of a map's classes."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from standwise.arrays import Array

# Okabe and Ito's colours, which are safe for colour-blind readers.
COLOURS = ("#009e73", "#e69f00", "#0072b2", "#f0e442", "#d55e00", "#56b4e9", "#cc79a7", "#333333")
# Each kind of cover: the words for it, and shades for its first few classes.
KINDS = {
    "water": ("water waterbody lake river sea ocean pond stream hydro", "#0072b2 #56b4e9 #332288"),
    "forest": (
        "forest tree wood woodland canopy conifer coniferous broadleaf broadleaved deciduous "
        "evergreen vegetation",
        "#026d32 #6eb450 #0b3018",
    ),
    "grass": ("grass grassland meadow pasture lawn herbaceous", "#b3e166 #eef0a0 #7d9a2d"),
    "built": (
        "built builtup building urban road roof settlement paved impervious",
        "#c26291 #622831 #e8b4d4",
    ),
    "bare": (
        "bare soil baresoil bareground barren ground earth sand sediment gravel rock",
        "#d0b88d #be874b",
    ),
    "shadow": ("shadow shade", "#1a1a24 #424256"),
    "dead": ("dead snag deadwood", "#f16300 #ffc739"),
    "unknown": ("unknown background unclassified unlabelled unlabeled other", "#c8c8cc #646468"),
}
# Words that leave the kind as it is. Any other may change it: water oak, non-forest, forest loss.
QUALIFIERS = (
    "and or area body cover land up open closed dense sparse dry wet deep shallow tall low "
    "young old mature mixed natural live living alive healthy green standing stable"
)
NEGATIONS = {"no", "non", "not", "to"}  # 'to' names a change from one class to another
# Linear RGB as seen with full colour vision, protanopia and deuteranopia (Machado et al. 2009).
VISIONS = np.array([
    np.eye(3),
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
])  # fmt: skip
# In CIELAB. Closer than this to a forest's green, a colour would be read as more forest.
MIN_DIFFERENCE = 25
LEVELS, LIGHTNESS = range(16, 241, 32), (22, 90)  # of the colours to choose further ones from


def class_colours(names: Sequence[str]) -> list[str]:
    """All different. A name that plainly says what it is gets a colour that fits."""
    shades = {kind: iter(colours.split()) for kind, (_, colours) in KINDS.items()}
    fitting = {}
    # Plain 'grass' chooses before 'dry grass'.
    for place in sorted(range(len(names)), key=lambda place: len(_words(names[place]))):
        if (kind := _kind(names[place])) and (shade := next(shades[kind], None)):
            fitting[place] = shade
    dealt = _spare_colours(list(fitting.values()))
    return [fitting.get(place) or next(dealt) for place in range(len(names))]


def _spare_colours(fitting: list[str]) -> Iterator[str]:
    """The standard colours that differ from these, and then always the most unlike all so far."""
    standard = [
        colour
        for colour in COLOURS
        if all(difference(colour, each) >= MIN_DIFFERENCE for each in fitting)
    ]
    # Among colours that mean what they look like, a blue would be read as water.
    yield from sorted(standard, key=lambda colour: bool(fitting) and colour in KINDS["water"][1])
    choices = ["#" + bytes(rgb).hex() for rgb in product(LEVELS, repeat=3)]
    seen = np.array([_evened(_seen(choice)) for choice in choices])

    def differences(colour: str) -> Array:
        return np.asarray(np.linalg.norm(seen - _evened(_seen(colour)), axis=2).min(axis=1))

    room = np.min(list(map(differences, [*fitting, *standard])), axis=0)
    room[(seen[:, 0, 0] < LIGHTNESS[0]) | (seen[:, 0, 0] > LIGHTNESS[1])] = 0
    while True:
        yield (colour := choices[room.argmax()])
        room = np.minimum(room, differences(colour))


def difference(first: str, second: str) -> float:
    """How unlike two colours look, to the reader who sees least difference."""
    return float(np.linalg.norm(_seen(first) - _seen(second), axis=1).min())


def _seen(colour: str) -> Array:
    """CIELAB in each kind of vision."""
    rgb = (np.array(list(bytes.fromhex(colour[1:]))) / 255) ** 2.2
    to_xyz = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])
    x, y, z = np.cbrt(to_xyz @ (VISIONS @ rgb).clip(0.002, 1).T)
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _evened(lab: Array) -> Array:
    """With DIN99's shrinking of chroma: plain CIELAB takes like vivid blues to be far apart."""
    chroma = 0.045 * np.hypot(lab[:, 1], lab[:, 2]).clip(1e-9)
    return np.column_stack([lab[:, 0], lab[:, 1:] * (np.log1p(chroma) / chroma)[:, None]])


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|[>→]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _kind(name: str) -> str | None:
    words = set(_words(name))
    if words & {*NEGATIONS, ">", "→"}:
        return None
    if words in ({"open"}, {"open", "land"}, {"open", "area"}):
        return "bare"
    kinds = {
        next((kind for kind, (said, _) in KINDS.items() if _is_among(word, said)), None)
        for word in words
        if not _is_among(word, QUALIFIERS)
    }
    for kind in ("shadow", "dead"):  # of whatever: dead pine, tree shadow
        if kind in kinds:
            return kind
    return kinds.pop() if len(kinds) == 1 else None


def _is_among(word: str, words: str) -> bool:
    return not {word, word.removesuffix("s")}.isdisjoint(words.split())
