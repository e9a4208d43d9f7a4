"""Results for people: terminal text, pages and JUnit files."""
