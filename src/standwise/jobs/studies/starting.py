"""`study --init`: a paper's study as a file to edit."""

from importlib.resources import files
from pathlib import Path

from standwise.commands.study import StudyRequest, StudyResult
from standwise.errors import StandwiseError
from standwise.io.writing.outputs import staged
from standwise.specs import unknown


def write_paper(request: StudyRequest) -> StudyResult:
    folder = files("standwise.jobs.studies") / "papers"
    papers = {each.name.removesuffix(".toml"): each for each in folder.iterdir()}
    name = (request.init or "").strip().lower()
    if name not in papers:
        raise unknown("paper", name, sorted(papers))
    if request.changes or request.skip or request.quick or request.dry_run:
        raise StandwiseError("--init only writes the file. Give the other options when you run it.")
    path = Path(request.output or request.study or f"{name}.toml").expanduser()
    if path.suffix.lower() != ".toml" or (request.output and request.study):
        raise StandwiseError(f"--init writes one file, as in -o {name}.toml.")
    text = papers[name].read_text(encoding="utf-8")
    with staged(path.parent, [path.name], request.overwrite) as scratch:
        (scratch / path.name).write_text(text, encoding="utf-8")
        if request.simulate:
            from standwise.jobs.studies.simulating import simulate_inputs

            simulate_inputs(name, path.parent / f"{name}-data", request.overwrite)
    first = "Its data are simulated." if request.simulate else "Name your own files under [data]."
    run = StudyRequest(path, quick=True, output=path.with_suffix("")).command_line("study")
    return StudyResult(summary=[f"{first} Then try:\n  {run}"], files=[path])
