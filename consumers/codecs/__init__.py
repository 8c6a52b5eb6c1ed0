"""Messages to tables, and answers to messages."""
