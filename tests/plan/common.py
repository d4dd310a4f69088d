import numpy as np

from clipfeed.plan.mixing import Mixture
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.planner import Planner


def shapes_of(videos, fps=25):
    """Each video is (width, height, frames)."""
    width, height, frames = np.array(videos, np.int32).T
    return {
        "width": width,
        "height": height,
        "num_frames": frames,
        "aspect": width / height,
        "duration": frames / fps,
    }


def plan_of(planner, *arguments):
    return Mixture([planner]).plan(*arguments)


def planner_of(videos, **settings):
    return Planner(shapes_of(videos), PlanOptions(**settings))
