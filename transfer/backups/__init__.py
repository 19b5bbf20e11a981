"""Back up and restore the whole database. A backup covers every tenant, whereas an export covers one."""
