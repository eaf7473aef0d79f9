"""What every function behind the gateway shares: dispatch, headers, bodies and errors."""

from sunward_lambdas.http.call import Answer, Call, Document
from sunward_lambdas.http.handler import HttpHandler, ViewFunction, answer_problem
from sunward_lambdas.http.key_access import session_name
from sunward_lambdas.http.problems import RETRY_SOON, Problem, quoted, shortened
from sunward_lambdas.http.response_size import is_within_limit, read_within_limit
