import os

from hypothesis import settings

os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ.pop("MLFLOW_TRACKING_URI", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
