"""Measure how well a default recall remembers a person: `python -m benchmarks.person`."""

import json
from pathlib import Path

import click

from benchmarks.person import beam, stories
from harness.service import start_service, url_option
from recall.ranking import Step

data_option = click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
main = click.Group(help=__doc__)


@main.command("beam")
@data_option
@url_option
@click.option("--without", multiple=True, type=click.Choice([step.value for step in Step]))
def on_beam(data: Path, url: str | None, without: tuple[str, ...]) -> None:
    """Store BEAM's chats and ask their questions, and then again with each step of --without switched off."""
    chats = beam.chats(data)
    with start_service(url=url) as service:
        client = service.new_tenant()
        for user, chat in chats.items():
            beam.store(client, user, chat)
        client.wait_until_indexed()
        for step in (None, *without):
            client.request("PATCH", "/v1/settings", {"ranking_steps_off": [step] if step else []})
            figures = ", ".join(f"{name} {value:.3f}" for name, value in beam.measure(client, chats).items())
            click.echo(f"{f'without {step}' if step else 'default':<24}{figures}")


@main.command("stories")
@data_option
@url_option
@click.argument("file", type=click.Path(exists=True, path_type=Path), default=stories.OWN_STORIES)
def on_stories(data: Path, url: str | None, file: Path) -> None:
    """Play the stories of FILE, alone and then buried in other talk."""
    with start_service(url=url) as service:
        client = service.new_tenant()
        for name, among in (("alone", []), ("buried", stories.other_talk(data))):
            asked = [
                each
                for story in json.loads(file.read_bytes())
                for each in stories.faults(client, story, among=among)
            ]
            click.echo(f"{name}: {sum(not fault for _, fault in asked)} of {len(asked)} hold")
            for query, fault in asked:
                if fault:
                    click.echo(f"  {query} {fault}")


if __name__ == "__main__":
    main()
