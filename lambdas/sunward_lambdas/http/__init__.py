"""What every function behind the gateway shares: dispatch, headers, bodies and errors."""

from sunward_lambdas.http.call import Answer, Call
from sunward_lambdas.http.documents import Document
from sunward_lambdas.http.handler import HttpHandler, Route, answer_problem
from sunward_lambdas.http.key_access import session_name
from sunward_lambdas.http.problems import (
    APPLIED_BUT_TOO_LARGE,
    PROBLEM_MEMBER,
    RETRY_SOON,
    STATUS,
    Problem,
    quoted,
    shortened,
)
from sunward_lambdas.http.response_size import fits, read_to_fit
