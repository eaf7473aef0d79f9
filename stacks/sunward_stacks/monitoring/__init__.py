"""Alarms and the dashboard."""

from sunward_stacks.monitoring.alarms import TableAlarms, alarm_topic
from sunward_stacks.monitoring.dashboard import dashboard
