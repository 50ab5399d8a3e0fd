"""Sensor fault detection for robots, from MQTT to alert."""
