"""DynamoDB's capacity limits, which the emulator does not have.

A request is admitted if each bucket that it uses holds a unit. It is charged afterwards, when its
size is known, so a bucket may go negative.
"""
