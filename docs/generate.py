"""Regenerate what the docs show of rq itself: the command reference, the `console` blocks and the pictures."""

import asyncio
import inspect
import io
import re
import shlex
import sys
import tempfile
from pathlib import Path

import click
from rich.console import Console
from rich.text import Text

import rq
from rq.api import Filter
from rq.cli import cli
from rq.cli.view import parse_filter_bar

DOCS = Path(__file__).parent


def option_table(options: list[click.Option], context: click.Context) -> str:
    records = [record for option in options if (record := option.get_help_record(context))]
    cells = [(f"`{flags}`".replace("|", "\\|"), text.replace("*", "\\*")) for flags, text in records]
    return "\n".join(["| Option | Meaning |", "|---|---|", *(f"| {flags} | {text} |" for flags, text in cells)])


def command_reference() -> str:
    root = click.Context(cli, info_name="rq")
    page = [
        "# Commands",
        "Generated from `rq COMMAND --help` by `make docs`. The options that commands share are at the end.",
    ]
    find = cli.get_command(root, "find")
    shared = {
        title: [p for p in find.params if getattr(p, "section", "").startswith(title)]
        for title in ("Filters", "Output", "Database")
    }
    for name in cli.list_commands(root):
        command = cli.get_command(root, name)
        context = click.Context(command, root, info_name=name)
        text, _, examples = inspect.cleandoc(command.help).partition("\b\nExamples:\n")
        names = {parameter.name for parameter in command.params}
        takes = [title for title, options in shared.items() if names >= {option.name for option in options}]
        common = {option.name for title in takes for option in shared[title]}
        own = [p for p in command.params if isinstance(p, click.Option) and p.name not in common]
        page += [f"## {name}", f"`rq {name} {' '.join(command.collect_usage_pieces(context))}`", text.strip()]
        page += [option_table(own, context)] * bool(own)
        page += ["Also: " + ", ".join(f"[{title.lower()}](#{title.lower()})" for title in takes) + "."] * bool(takes)
        page.append(f"```shell\n{inspect.cleandoc(examples)}\n```".replace("\n  rq", "\nrq"))
    for title, options in shared.items():
        page += [f"## {title}", option_table(options, root)]
    return "\n\n".join(page) + "\n"


def without_web_fonts(svg: str) -> str:
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace(
        "Fira Code", "DejaVu Sans Mono, Menlo, Consolas"
    )


def terminal_picture(command: str, shown: str) -> str:
    console = Console(file=io.StringIO(), record=True, width=80, force_terminal=True)
    console.print(Text(f"$ {command}", "bold"))
    console.print(Text.from_ansi(shown.rstrip()))
    return without_web_fonts(console.export_svg(title="rq, on a synthetic run", unique_id="rq"))


async def viewer_picture(database: str) -> str:
    from rq.viewer.app import Viewer

    app = Viewer(rq.connect(database), Filter(), parse_filter_bar)
    app.hidden_fields = {"source"}
    async with app.run_test(size=(100, 28)) as pilot:
        for keys in (["t", "1", "3", "enter"], ["f", *"sys.exit", "enter"], ["enter"]):
            await pilot.press(*keys)
            await pilot.pause(1)
        return without_web_fonts(app.export_screenshot(title="rq view, on a synthetic run"))


def main() -> None:
    sys.path.insert(0, str(DOCS.parent / "tests"))
    from support import Project, on_terminal, plain

    (DOCS / "commands.md").write_text(command_reference(), encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.db.ingest(DOCS.parent / "examples/demo")

        def shown(command: str) -> str:
            printed = on_terminal(project, *shlex.split(command)[1:], lines=30)
            return printed.rpartition("\x1b[2K")[2]  # Less a progress bar, which erases itself

        def refreshed(block: re.Match[str]) -> str:
            lines = [line.rstrip() for line in plain(shown(block[2])).rstrip().split("\n")]
            return f"{block[1]}console\n$ {block[2]}\n" + "\n".join(lines) + f"\n{block[1]}\n"

        page = DOCS / "investigating.md"
        blocks = re.compile(r"(````?)console\n\$ ([^\n]*)\n.*?^\1\n", re.DOTALL | re.MULTILINE)
        page.write_text(blocks.sub(refreshed, page.read_text("utf-8")), encoding="utf-8")
        why = "rq why --split train -n 2"
        (DOCS / "why.svg").write_text(terminal_picture(why, shown(why)), encoding="utf-8")
        (DOCS / "viewer.svg").write_text(asyncio.run(viewer_picture(project.db.path)), encoding="utf-8")


if __name__ == "__main__":
    main()
