"""The screens that members work in."""
