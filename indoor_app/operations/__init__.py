"""What the commands and the workbench do, as functions from files to results."""
