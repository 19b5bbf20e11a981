"""One module for each subcommand of `recalld`.

The module's name is the command's, its docstring is the help, and it defines a click `command`. The database
is open and Django is set up before it is imported, so it imports models like any other module.
"""
