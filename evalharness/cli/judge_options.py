"""The options that say how to judge, shared by the commands that do."""

from evalharness.cli.flags import flags
from evalharness.support.declaration import declared
from evalharness.support.options import JudgeOptions

judge_options = flags(*declared(JudgeOptions))
