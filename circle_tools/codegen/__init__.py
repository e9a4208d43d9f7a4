"""Source code that we write: headers, gtest files and builder scripts."""
