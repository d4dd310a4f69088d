"""The `clipfeed` command. Each subcommand is the `command` of the module of its name."""

import warnings
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from clipfeed.errors import ClipfeedError, LeftOutWarning, printable


class _Commands(click.Group):
    """Imports only the subcommand that runs, and turns bad input into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: click.echo(
                    printable(f"Warning: {message}"), err=True
                )
                warnings.simplefilter("ignore", LeftOutWarning)  # the commands list those samples
                return super().invoke(ctx)
        except click.BadParameter as error:
            raise click.UsageError(error.format_message()) from error  # without the usage text
        except BrokenPipeError:
            raise  # click ends quietly when the reader of our output has left
        except (ClipfeedError, OSError, ValueError) as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Commands)
@click.version_option(package_name="clipfeed")
def main() -> None:
    """Load video for training, fast and frame-exact."""
