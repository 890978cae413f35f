"""Sends the callbacks that are due. Several go at once, so a slow receiver holds up no other."""

import asyncio
import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from onnxmill_service.callbacks import outbox
from onnxmill_service.callbacks.addresses import Address, checked_addresses
from onnxmill_service.callbacks.outbox import CallbackMessage, DeliveryFailure
from onnxmill_service.context import Service
from onnxmill_service.errors import Forbidden, Unavailable
from onnxmill_service.logs import log_fields
from onnxmill_service.settings import Settings

MOST_AT_ONCE = 16

log = logging.getLogger(__name__)


class CallbackSender:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._threads: list[threading.Thread] = []

    def __call__(self) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        with self._service.database.read() as connection:
            if not outbox.has_due(connection):
                return
        with self._service.database.write() as connection:
            messages = outbox.take_due(connection, MOST_AT_ONCE - len(self._threads))
        for message in messages:
            self._threads.append(threading.Thread(target=self._deliver, args=(message,), name="callback", daemon=True))
            self._threads[-1].start()

    def _deliver(self, message: CallbackMessage) -> None:
        if failure := send(self._service.settings, message):
            with log_fields(callback_of=message.subject_id):
                log.warning("Attempt %d at the callback failed: %s", message.attempts, failure.reason)
        # Unrecorded, it is sent again under the same id, by which a receiver knows a repeat.
        with suppress(Unavailable), self._service.database.write() as connection:
            outbox.record_attempt(connection, message, failure)


def send(settings: Settings, message: CallbackMessage) -> DeliveryFailure | None:
    url = httpx.URL(message.url)
    if not settings.callback_secrets():
        return DeliveryFailure("The worker has no ONNXMILL_CALLBACK_SECRET to sign with.")
    try:
        addresses = checked_addresses(url, settings.allow_callbacks)
        # Unlike a socket's timeout, this also ends a receiver that answers one byte at a time.
        posting = _post(url, addresses, _signed_headers(settings, message), message.body)
        response = asyncio.run(asyncio.wait_for(posting, outbox.SEND_SECONDS))
    except Forbidden as refusal:
        return DeliveryFailure(refusal.message, is_final=True)
    except (httpx.HTTPError, OSError) as error:
        return DeliveryFailure(f"No answer from {url.host}: {type(error).__name__}.")
    if response.is_success:
        return None
    retry_after = response.headers.get("Retry-After", "")
    return DeliveryFailure(
        f"{url.host} answered {response.status_code}{', and redirects are not followed' * response.is_redirect}.",
        is_final=response.status_code == httpx.codes.GONE,
        retry_after=float(retry_after) if retry_after.isdecimal() else 0,
    )


def _signed_headers(settings: Settings, message: CallbackMessage) -> dict[str, str]:
    now = datetime.now(UTC)
    signatures = [Webhook(secret).sign(message.id, now, message.body) for secret in settings.callback_secrets()]
    return {
        "Content-Type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }


async def _post(url: httpx.URL, addresses: list[Address], headers: dict[str, str], body: str) -> httpx.Response:
    """Post to the first of the checked addresses that connects. The answer's body is not read."""
    # An explicit transport takes no proxy from the environment, which would connect to an address of its own choice.
    transport = httpx.AsyncHTTPTransport(verify=url.scheme == "https")
    async with httpx.AsyncClient(transport=transport, timeout=httpx.Timeout(None, connect=5)) as client:

        async def post_to(address: Address) -> httpx.Response:
            request = client.build_request(
                "POST",
                url.copy_with(host=str(address)),
                content=body,
                headers={**headers, "Host": url.netloc.decode()},
                extensions={"sni_hostname": url.raw_host.decode()},
            )
            response = await client.send(request, stream=True)
            await response.aclose()
            return response

        for address in addresses[:-1]:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await post_to(address)
        return await post_to(addresses[-1])
