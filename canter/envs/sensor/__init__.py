"""SensorTasking-v0: one ground sensor keeps track of objects in orbit. Units are kilometres and seconds."""
