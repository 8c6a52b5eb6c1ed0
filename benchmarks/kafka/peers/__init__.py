"""What a user could write instead. Each is a process that works until SIGTERM.

None saves its model, checks its input or keeps dead letters, all of which stream-nb does.
"""
