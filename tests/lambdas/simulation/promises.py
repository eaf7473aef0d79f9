"""The promises that the simulation checks. docs/internals/testing.md gives each one's limits."""

from enum import StrEnum


class Promise(StrEnum):
    # Who writes.
    ONE_WRITER = "never two writers, unless a person forces under manual failover"
    ONE_TABLE = "one table decides at a time"
    WAITS = "a successor writes only after the wait for replication"
    EVIDENCE = "a handover begins and ends only if replication reaches the successor"
    RETURNS_FENCED = "an owner that was down for 90 s takes no write when it returns"
    STOPS = "an overruled owner stops within 100 s of the new owner's API answering it"
    TOLD = "an old owner that the forced region can reach stops within 10 s"
    LAST_FORCE = "the last force that succeeded names the owner"
    AGREE = "once every fault has ended, every region agrees on the owner and takes writes"

    # What happens to the data.
    PLANNED_LOSES_NOTHING = "a planned handover loses nothing"
    LOSES_ONLY_UNREPLICATED = "any other move loses only what had not reached the new owner"
    ONCE = "a write is applied once, however often its transaction is repeated"
    REPEAT = "a repeat of a transaction is never cancelled or taken for another request"
    ANSWERS = "an acknowledged write was applied, and a refused write was not"
    HEALTHY_HANDOVER = "a handover between healthy regions completes, and its pause is short"

    # What a read shows.
    STRONG_READ = "a strong read has every acknowledged write"
    OWN_WRITE = "a read has the caller's own write, or is flagged"
    CUT_OFF = "a region that is cut off flags its reads"

    # When a scope fails over.
    SILENCE = "a failover follows 15 s of silence"
    SELDOM = "a scope fails over at most once in ten minutes"
    FRESHEST = "the freshest standby takes over"
    MAX_LAG = "a standby beyond max_failover_lag never takes over"
    WITHIN_50 = "writes resume within 50 s if the freshest standby can take over"
    WITHIN_65 = "writes resume within 65 s if only a staler standby can"
    NO_FAILBACK = "nothing fails back by itself"
    STANDBY_MOVES_NOTHING = "a fault in a standby alone moves nothing"
    STANDBY_STOPS_NOTHING = "a fault in a standby alone stops no write"
    FALSE_ALARM = "a false alarm moves nothing"

    NO_BUG = "no function raises an exception that it does not expect"
