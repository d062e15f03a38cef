from .pages import router as router
