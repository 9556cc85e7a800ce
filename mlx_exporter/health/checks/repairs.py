"""What people have done to the host: new cables and adapters, and maintenance windows."""

from collections.abc import Iterator

from mlx_exporter.catalogue.checks import HELD_CHECKS, TRIAL_SECONDS
from mlx_exporter.health.observation import Observation, Problem
from mlx_exporter.health.story import change_in_words, place_in_words
from mlx_exporter.runtime.wording import span
from mlx_exporter.store.actions import FILE


def repair_on_trial(seen: Observation) -> Iterator[Problem]:
    latest = {(where, own.link): own for where, _, own in seen.open_episodes(*HELD_CHECKS)}
    for (where, link), episode in latest.items():
        if episode.clean_since is not None:
            clean_for = seen.now - episode.clean_since
            yield Problem(
                "warning",
                f"After a fault of {place_in_words(link)}, {change_in_words(episode)}. "
                f"The link has been clean for {span(clean_for)}.",
                where,
                {} if link.isdigit() else {"netdev": link},
                brief=f"new {episode.changed}, clean for {span(clean_for)}",
                until=f"The node returns after {span(TRIAL_SECONDS - clean_for)} more with no "
                f"drop, or now with `{seen.repaired_command(where)}`.",
            )


def maintenance(seen: Observation) -> Iterator[Problem]:
    for where, window in seen.windows():
        end = seen.invocation.command("maintenance", "--end", *filter(None, [where.place]))
        what = "The adapter" if where.place else "The host"
        if window.link:
            to_switch = f" to {window.switch}" if window.switch else ""
            what = f"The link of {place_in_words(window.link)}{to_switch}"
        yield Problem(
            "info",
            f"{what} is in maintenance for {span(window.end - seen.now)} more, and pages nobody.",
            where,
            since=window.start,
            advice=f"To end it early: `{end}`.",
        )


def history_unusable(seen: Observation) -> Iterator[Problem]:
    lost_at = seen.history and seen.history.watch.lost_at
    if not seen.has_state:
        yield Problem(
            "warning",
            "The state directory does not answer, so faults from before the start are not known.",
            advice="Check the disk of `state_dir`.",
            keeps_node_out=True,
        )
    elif lost_at:
        yield Problem(
            "warning",
            "The saved state was damaged and set aside, so earlier faults are not known.",
            since=lost_at,
            advice="If the node is drained, see that the fault in the drain's reason is repaired.",
            until=f"To declare the host sound: `{seen.invocation.command('repaired')}`.",
            keeps_node_out=True,
        )
    if seen.has_state and seen.actions_flaw:
        yield Problem(
            "warning",
            f"The record of repairs, {FILE} in the state directory, {seen.actions_flaw}. "
            "Nothing more in it is applied.",
        )
