from ._blend import print_blend as print_blend
from ._contents import describe_contents as describe_contents
from ._evaluation import (
    print_attachments as print_attachments,
    print_evaluation as print_evaluation,
    print_fit as print_fit,
    print_json as print_json,
)
from ._monitoring import print_monitoring as print_monitoring
from ._output import REPORT as REPORT, seconds_for_report as seconds_for_report
from ._page import (
    write_blend_report as write_blend_report,
    write_monitor_report as write_monitor_report,
    write_report as write_report,
    write_table_report as write_table_report,
)
from ._plan import print_plans as print_plans
from ._plots import (
    calibration as calibration,
    costs as costs,
    importance as importance,
    residuals as residuals,
    segment as segment,
)
from ._progress import file_progress as file_progress, progress_bar as progress_bar
from ._report_data import read_report_data as read_report_data
from ._terminal import (
    print_line as print_line,
    print_result as print_result,
    print_task as print_task,
)
from ._terms import print_terms as print_terms
from ._text import (
    one_line as one_line,
    print_object as print_object,
    standard_output as standard_output,
)
