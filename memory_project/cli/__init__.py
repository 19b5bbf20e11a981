"""The `recalld` command. Each module in `commands/` is a subcommand, imported only when it is run."""

import ast
import importlib
import pkgutil
from pathlib import Path

import click

COMMANDS = Path(__file__).parent / "commands"

WITHOUT_DJANGO = {"dbshell", "doctor", "mcp", "model", "postgres", "serve"}
WITHOUT_OWNER = {"web"}
# These commands run without checking or migrating the schema.
MIGRATING = {"backup", "migrate", "restore"}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules([str(COMMANDS)]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Return a placeholder that has only the command's summary, so that `--help` imports no command."""
        if cmd_name not in self.list_commands(ctx):
            return None
        source = (COMMANDS / f"{cmd_name}.py").read_text(encoding="utf-8")
        return click.Command(cmd_name, help=ast.get_docstring(ast.parse(source)))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, stand_in, arguments = super().resolve_command(ctx, args)
        if name is None or stand_in is None or ctx.resilient_parsing:
            return name, stand_in, arguments
        if name not in WITHOUT_DJANGO:
            _start_django(ctx, name=name, help_only="--help" in arguments)
        command: click.Command = importlib.import_module(f"{__name__}.commands.{name}").command
        command.help = command.help or stand_in.help
        return name, command, arguments


def _start_django(ctx: click.Context, *, name: str, help_only: bool) -> None:
    # This import takes half a second, so `recalld --help` avoids it.
    from memory_project.cli import bootstrap

    ctx.with_resource(bootstrap.plain_errors())
    if help_only:
        bootstrap.set_up_django()
        return
    ctx.obj = ctx.with_resource(bootstrap.django_on_database(with_owner=name not in WITHOUT_OWNER))
    if name not in MIGRATING:
        bootstrap.require_schema(ctx.obj)


@click.group(cls=Commands, context_settings={"show_default": True, "max_content_width": 110})
@click.version_option(package_name="recalld")
def main() -> None:
    """A memory service for products built on language models. Start with `recalld serve`."""
