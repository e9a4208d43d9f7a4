"""The edits that take more than setting a field. Each gives a new model, and leaves the old one."""
