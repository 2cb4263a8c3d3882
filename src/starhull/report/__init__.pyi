from ._blend import file_progress as file_progress, print_blend as print_blend
from ._curves import trace_segment as trace_segment, weigh_costs as weigh_costs
from ._drawing import (
    draw_calibration as draw_calibration,
    draw_costs as draw_costs,
    draw_importance as draw_importance,
    draw_residuals as draw_residuals,
    draw_segment as draw_segment,
)
from ._evaluation import print_evaluation as print_evaluation
from ._json import print_json as print_json, print_object as print_object
from ._labels import find_fonts as find_fonts
from ._page import (
    write_blend_report as write_blend_report,
    write_report as write_report,
    write_table_report as write_table_report,
)
from ._plan import print_plans as print_plans
from ._progress import progress_bar as progress_bar
from ._report_data import read_report_data as read_report_data
from ._terminal import (
    print_line as print_line,
    print_result as print_result,
    print_task as print_task,
)
from ._text import one_line as one_line, standard_output as standard_output
