import re


def snippets(page, language):
    """The fenced blocks of a Markdown page."""
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
