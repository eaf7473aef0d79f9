"""A forced handover. It asks nothing of any region but the new owner."""

from collections.abc import Callable

import click

from sunward_cli.commands.handover.routing_controls import steer
from sunward_cli.commands.handover.selection import Selection, listed
from sunward_cli.views import Views

_RISKS = """\
Forcing does not wait for the old owner, or for replication:
  - Writes that have not reached {to} will be missing there. When they arrive,
    each is lost if {to} has written the same item since.
  - If the old owner is alive but cut off, it goes on taking writes until it
    hears of this. Conditions and counters are not safe meanwhile."""


def force(
    views: Views, to: str, selection: Selection, say: Callable[[str], None], confirmed: bool
) -> None:
    view = views.of(to)
    if not (scopes := selection.among(view.states)):
        say(f"{selection.source} owns nothing, as far as {to} knows. Nothing changed.")
        return
    for scope in scopes:
        state = view.states[scope]
        say(f"{to} will take {scope} from {state.owner if state else 'no owner'} by force.")
    click.echo(_RISKS.format(to=to))
    if not confirmed:
        click.confirm("Force it? (--yes skips this question)", abort=True)
    views.change(to, "force", scopes=scopes)
    say(f"{to} owns {listed(scopes)}. Other regions follow when replication reaches them.")
    if view.has_schedule:
        say(f"The schedule is paused until a planned handover, even one to {to} itself.")
    if view.has_routing_controls:
        steer(views, to, say)
