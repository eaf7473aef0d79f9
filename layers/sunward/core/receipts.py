"""The schema of the receipts table, which records each transaction that was applied.

`stages/receipts.py` writes the receipts. These names are stored, so they never change.
"""

from sunward.core.schema import KeyAttribute

RECEIPT_KEY = (KeyAttribute("token", "S"), KeyAttribute("scope", "S"))
"""A hash of the caller's `ClientRequestToken`, and the scope of the transaction's items."""
RECEIPT_TIME = "at"
RECEIPT_EXPIRY = "expires"
"""The attribute for DynamoDB's time to live."""


def digest_attribute(table_name: str) -> str:
    """The attribute that holds the request's digest, in the receipt of a write to this table.

    A receipt has one such attribute for each table of its transaction. IAM lets a narrow grant
    write only its own tables' attributes, so it cannot forge a receipt for another table.
    """
    return f"table:{table_name}"
