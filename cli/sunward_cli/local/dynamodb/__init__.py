"""DynamoDB: one emulator, with the capacity limits, replication and backups that it lacks."""
