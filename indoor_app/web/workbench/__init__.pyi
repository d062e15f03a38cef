from .app import create_workbench as create_workbench
