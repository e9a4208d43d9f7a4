"""Where and why two results part: compare and explain."""
