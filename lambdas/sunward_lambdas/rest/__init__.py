"""The REST routes: items as plain JSON."""

from sunward_lambdas.rest import items, pages, rules
from sunward_lambdas.rest.cursors import make_cursor, read_cursor
from sunward_lambdas.rest.pages import MAX_LIMIT
from sunward_lambdas.rest.rules import too_deep
from sunward_lambdas.rest.urls import table_named
