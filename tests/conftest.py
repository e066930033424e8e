import gc
import os

from hypothesis import settings

gc.set_threshold(50_000)  # the libraries' objects are many, and walking them is slow
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ.pop("MLFLOW_TRACKING_URI", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
