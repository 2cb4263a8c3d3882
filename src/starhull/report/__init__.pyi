from ._forecasts import describe_forecast as describe_forecast, forecast_json as forecast_json
from ._monitoring import describe_monitoring as describe_monitoring
from ._notebook import notebook_html as notebook_html
from ._output import REPORT as REPORT, seconds_for_report as seconds_for_report
from ._page import (
    write_monitor_report as write_monitor_report,
    write_page as write_page,
    write_report as write_report,
)
from ._plots import (
    calibration as calibration,
    costs as costs,
    importance as importance,
    residuals as residuals,
    segment as segment,
)
from ._results import (
    describe_blend as describe_blend,
    describe_contents as describe_contents,
    describe_evaluation as describe_evaluation,
    describe_fit as describe_fit,
    describe_model as describe_model,
    describe_plan as describe_plan,
    describe_task as describe_task,
    model_json as model_json,
)
from ._terminal import (
    file_progress as file_progress,
    print_blocks as print_blocks,
    print_line as print_line,
    progress_bar as progress_bar,
)
from ._text import (
    one_line as one_line,
    print_object as print_object,
    standard_output as standard_output,
)
