"""The REST routes: items as plain JSON."""

from sunward_lambdas.rest.items import delete_item, get_item, patch_item, put_item
from sunward_lambdas.rest.pages import MAX_LIMIT, get_page, queried_attributes
from sunward_lambdas.rest.rules import too_deep
from sunward_lambdas.rest.urls import key_value, make_cursor, read_cursor, table_named
