"""These filters give a source's state the name that it has on every screen."""

from django import template

from console.standing import standing_of, state_name

register = template.Library()
register.filter("standing", standing_of)
register.filter("state_name", state_name)
