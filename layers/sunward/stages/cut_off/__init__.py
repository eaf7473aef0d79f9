"""Flagging the eventual reads of a region that knows it is cut off."""
