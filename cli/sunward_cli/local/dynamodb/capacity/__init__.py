"""DynamoDB's capacity limits, which the emulator does not have.

A request gets in if every bucket that it would draw on holds a unit. It pays afterwards, when its
size is known, and may leave a bucket in debt.
"""
