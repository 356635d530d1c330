"""OTLP/gRPC."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
from google.rpc import error_details_pb2, status_pb2

from otel_evidence.contract.span import Span
from otel_evidence.otlp.bad_records import BadRecordError, TooLargeError
from otel_evidence.otlp.otlp_proto import spans_of_logs_message, spans_of_message
from otel_evidence.otlp.receiver.intake import Intake, RetryLaterError, Tls

_PACKAGE = "opentelemetry.proto.collector"
_DISCARDED = ("metrics.v1.MetricsService", "profiles.v1development.ProfilesService")
_WORKERS = 8


class GrpcServer:
    def __init__(self, address: str, intake: Intake, tls: Tls | None) -> None:
        self._workers = ThreadPoolExecutor(_WORKERS, "otlp-grpc")
        methods: dict[str, Callable[..., bytes]] = {
            "trace.v1.TraceService": functools.partial(_export, spans_of_message),
            "logs.v1.LogsService": functools.partial(_export, spans_of_logs_message),
            **dict.fromkeys(_DISCARDED, _discard),
        }
        # The methods are unary. Taken as streams they look the same to a sender, and the handler
        # also runs for a message that does not arrive whole.
        handlers = [
            grpc.method_handlers_generic_handler(
                f"{_PACKAGE}.{service}",
                {"Export": grpc.stream_unary_rpc_method_handler(functools.partial(method, intake))},
            )
            for service, method in methods.items()
        ]
        # A message that gRPC refuses for its size looks like a broken connection, which is no loss.
        # So gRPC takes more than the receiver does, and the receiver refuses it.
        size = ("grpc.max_receive_message_length", 2 * intake.max_bytes)
        options = [size, ("grpc.so_reuseport", 0)]
        self._server = grpc.server(self._workers, handlers, options=options)
        try:
            if tls:
                self.port = self._server.add_secure_port(address, _credentials(tls))
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise OSError(0, "the address is in use, or is not this machine's") from None
        self._server.start()

    def stop(self, seconds: float) -> None:
        self._server.stop(seconds).wait()
        self._workers.shutdown(wait=False)


def _credentials(tls: Tls) -> grpc.ServerCredentials:
    pair = (tls.key.read_bytes(), tls.cert.read_bytes())
    authority = tls.client_ca.read_bytes() if tls.client_ca else None
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(authority))


def _export(
    decode: Callable[[bytes, list[str]], list[Span]],
    intake: Intake,
    messages: Iterator[bytes],
    context: grpc.ServicerContext,
) -> bytes:
    _authenticate(intake, context)
    with intake.request() as hold:
        try:
            if len(message := next(messages)) > intake.max_bytes:
                intake.refuse(cause := str(TooLargeError(intake.max_bytes)))
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, cause)
            faults: list[str] = []
            spans = decode(hold(message), faults)
            response = intake.deliver(spans, faults)
        except (StopIteration, grpc.RpcError):
            intake.note_broken_connection()
            context.abort(grpc.StatusCode.UNAVAILABLE, "the message did not arrive whole")
        except BadRecordError as error:
            intake.refuse(str(error))
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except RetryLaterError as error:
            _push_back(error, context)
    return response.SerializeToString()


def _discard(intake: Intake, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
    _authenticate(intake, context)
    next(messages, None)
    return b""


def _authenticate(intake: Intake, context: grpc.ServicerContext) -> None:
    metadata = {key: value for key, value in context.invocation_metadata()}  # noqa: C416
    if not intake.admits(str(metadata.get("authorization", ""))):
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "a valid bearer token is needed")


def _push_back(error: RetryLaterError, context: grpc.ServicerContext) -> None:
    code = grpc.StatusCode.RESOURCE_EXHAUSTED if error.overloaded else grpc.StatusCode.UNAVAILABLE
    retry = error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=error.seconds))
    status = status_pb2.Status(code=code.value[0], message=str(error))
    status.details.add().Pack(retry)
    # The specification's form, and the one that the Python exporter looks for.
    context.set_trailing_metadata(
        (
            ("grpc-status-details-bin", status.SerializeToString()),
            ("google.rpc.retryinfo-bin", retry.SerializeToString()),
        )
    )
    context.abort(code, str(error))
