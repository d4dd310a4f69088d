"""Writes reference.md from the docstrings."""

import inspect
import re
from pathlib import Path

import clipfeed
from clipfeed.loader.faults import LoaderStats

PAGE = Path(__file__).with_name("reference.md")
SECTIONS = {
    "Loading": "VideoLoader LatentCache LoaderStats Dataset Stream Audio bucket_sizes bucket_lengths",
    "Frameworks": "for_accelerate TrainerMixin RayExecutor",
    "Indexing": "build_index Index",
    "Decoding": "probe VideoInfo read_clip",
    "Errors": "ClipfeedError VideoError StorageError",
    "Drop-in classes": "Bucketeer TemporalLengthBucketeer WebVidDataset select_video_extract my_collate_fn "
    "FunkLoaderStream TrainProgress",
    "Request datasets": "sample_tokens gen_random_tokens get_norm_dist_lengths get_unif_dist_lengths "
    "get_exponential_dist_delays get_list_of_delays generate_text_dataset generate_multimodal_dataset "
    "write_dataset_to_file",
}
#: Users get these from clipfeed, or mix them in, and never call them.
NOT_CALLED = {"LoaderStats", "TrainerMixin", "Index", "VideoInfo", *SECTIONS["Errors"].split()}
#: A framework or clipfeed calls their methods.
WITHOUT_METHODS = {"TrainerMixin", "RayExecutor", "FunkLoaderStream"}
LONGEST_SIGNATURE = 14  # parameters


def signature(name, function):
    parameters = [x for x in inspect.signature(function).parameters.values() if x.name not in ("self", "cls")]
    if len(parameters) > LONGEST_SIGNATURE:
        return f"{name}({', '.join(x.name for x in parameters if x.kind != x.KEYWORD_ONLY)}, **options)"
    return name + str(inspect.Signature([x.replace(annotation=x.empty) for x in parameters]))


def markdown(docstring, function=None):
    """Each section of a Google docstring becomes a table."""
    known = inspect.signature(function).parameters if function else {}
    blocks = []
    for block in inspect.cleandoc(docstring or "").split("\n\n"):
        section = re.match(r"(Args|Attributes|Returns|Raises):(.*)\n", block)
        if not section:
            blocks.append(block)
            continue
        rows = re.findall(r"(?m)^    (\S+): (.*(?:\n     .*)*)", block)
        if not rows:
            blocks.append(f"{section[1]}: {' '.join(block[section.end() :].split())}")
            continue
        title = section[2].strip() or {"Args": "Argument", "Attributes": "Attribute"}.get(
            section[1], section[1]
        )
        has_defaults = section[1] == "Args"
        lines = [
            f"| {title} | Default | Meaning |\n|---|---|---|"
            if has_defaults
            else f"| {title} | Meaning |\n|---|---|"
        ]
        for name, text in rows:
            default = known[name].default if name in known else inspect.Parameter.empty
            shown = "" if default is inspect.Parameter.empty else f"`{default!r}`"
            cells = [f"`{name}`", *[shown] * has_defaults, " ".join(text.split()).replace("|", "\\|")]
            lines.append(f"| {' | '.join(cells)} |")
        blocks.append("\n".join(lines))
    return blocks


def methods(kind):
    """The public ones that have a docstring of clipfeed's."""
    found = {}
    for owner in kind.__mro__:
        for name, member in vars(owner).items() if owner.__module__.startswith("clipfeed") else ():
            is_member = callable(member) or hasattr(member, "__get__")
            if not name.startswith("_") and is_member and not inspect.ismemberdescriptor(member):
                found.setdefault(name, member)
    return {name: member for name, member in found.items() if member.__doc__}


def entry(name):
    public = LoaderStats if name == "LoaderStats" else getattr(clipfeed, name)
    called = None if name in NOT_CALLED else public
    blocks = [
        f"### {name}",
        f"`{signature(name, public)}`" if called else "",
        *markdown(public.__doc__, called),
    ]
    if not inspect.isclass(public):
        return blocks
    if called and "__init__" in vars(public):
        blocks += markdown(public.__init__.__doc__, called)
    for method, member in methods(public).items() if name not in WITHOUT_METHODS else ():
        function = (
            getattr(public, method) if inspect.isfunction(member) or isinstance(member, classmethod) else None
        )
        shown = signature(method, function) if function else method
        first, *rest = markdown(member.__doc__, function)
        blocks += [f"**`{shown}`**: {first}", *rest]
    return blocks


def reference():
    blocks = [
        "# Reference",
        "`make format` writes this page from the docstrings, which `help()` shows too.",
    ]
    for title, names in SECTIONS.items():
        blocks += [f"## {title}", *(block for name in names.split() for block in entry(name))]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
