"""`python -m memory_project` is the `recalld` command."""

from memory_project.cli import main

main(prog_name="recalld")
