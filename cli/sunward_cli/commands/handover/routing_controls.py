"""Moving the routing controls after the owner, or saying that they stayed."""

from collections.abc import Callable

import click

from sunward_cli.targets import Refused
from sunward_cli.views import Views


def steer(views: Views, owner: str, say: Callable[[str], None]) -> None:
    try:
        views.change(owner, "steer")
    except Refused as error:
        raise click.ClickException(
            f"The handover is done, but the routing controls did not follow. {error.message}\n"
            "The write name may still lead to the old owner, which forwards if it is up. "
            f"Run `sunward handover {owner}` again."
        ) from None
    say(f"The routing control of {owner} is on, and the others are off.")
