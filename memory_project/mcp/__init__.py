"""Serve memory to a model over the Model Context Protocol."""

INSTRUCTIONS = (
    "Long-term memory for this user. Recall before you answer, remember what will matter later, and "
    "give feedback when the user shows whether a recalled answer was right."
)
