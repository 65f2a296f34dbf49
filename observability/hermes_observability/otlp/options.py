"""The settings of a destination reached over the network, and their way to a connection."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field

from hermes_observability.config.settings import DESTINATION_SAFE, DestinationOptions, VariableName, variable
from hermes_observability.config.stored_keys import SET_IT
from hermes_observability.model.problems import Problem
from hermes_observability.net.connection import (
    DEFAULT_TIMEOUT,
    Address,
    Connection,
    checked_headers,
    choose_proxy,
    parse_address,
    parse_headers,
)

SAFE = {**DESTINATION_SAFE, "max_chars": 100}
NO_ADDRESS = Address("https", "address.invalid", None, "", "", {}, False)
_ABOUT_ROUTE = re.compile("url|host|endpoint|address|key|token|header|cert|prox|project|protocol")


class NetworkOptions(DestinationOptions):
    """The settings that all destinations on the network share."""

    headers: dict[str, str] = Field(default={}, description="Headers that are not secret.")
    headers_env: VariableName | None = Field(
        default=None, description="The variable that holds secret headers, as `name=value,name=value`."
    )
    timeout: float = Field(default=DEFAULT_TIMEOUT, gt=0, le=600, description="Seconds for one whole request.")
    compression: Literal["auto", "gzip", "none"] = Field(
        default="auto", description="`auto` is gzip, except to this machine."
    )
    certificate: str | None = Field(default=None, description="A private CA's PEM file, trusted beside the system's.")
    client_certificate: str | None = Field(default=None, description="A PEM file to present for mutual TLS.")
    client_key: str | None = Field(default=None, description="Its unencrypted key, if that is in another file.")
    proxy: str | None = Field(
        default=None, description="A proxy's URL, or `none`. By default, HTTPS_PROXY, HTTP_PROXY and NO_PROXY apply."
    )


class Resolver:
    """A builder of connections that collects the problems met. After one that leaves the route unsure, spans wait."""

    def __init__(self, env: Mapping[str, str], problems: Sequence[Problem] = ()) -> None:
        self.env = env
        self.problems = list(problems)
        self.obstacle = next((each for each in problems if _ABOUT_ROUTE.search(_key(each).lower())), None)

    def block(self, subject: str, cause: str, fix: str) -> None:
        self.problems.append(Problem(subject, cause, fix))
        self.obstacle = self.obstacle or self.problems[-1]

    def address(self, subject: str, typed: str, insecure: bool | None = None) -> Address:
        try:
            return parse_address(typed, insecure=insecure)
        except ValueError as error:
            self.block(subject, str(error), "Write it as https://host:port.")
            return NO_ADDRESS

    def required(self, subject: str, *names: str) -> str:
        value = variable(self.env, *names)
        if value is None:
            self.block(subject, f"The variable {names[0]} is not set.", SET_IT)
        return value or ""

    def header_list(self, subject: str, text: str) -> dict[str, str]:
        try:
            return parse_headers(text)
        except ValueError as error:
            self.block(subject, str(error), "Write them as name=value,name=value, with any comma in a value as %2C.")
            return {}

    def headers(self, where: str, options: NetworkOptions) -> dict[str, str]:
        headers = {}
        try:
            headers = checked_headers(options.headers)
        except ValueError as error:
            self.block(f"{where}.headers", str(error), "Use printable ASCII, and no space in a name.")
        if name := options.headers_env:
            headers |= self.header_list(name, self.required(f"{where}.headers_env", name))
        return headers

    def connection(
        self, options: NetworkOptions, address: Address, path: str, headers: Mapping[str, str], grpc: bool = False
    ) -> Connection:
        return Connection(
            url=address.origin + path,
            query=address.query,
            headers={**address.headers, **headers},
            grpc=grpc,
            timeout=options.timeout,
            gzip=not address.local if options.compression == "auto" else options.compression == "gzip",
            certificate=options.certificate,
            client_certificate=options.client_certificate,
            client_key=options.client_key,
            proxy=choose_proxy(address, options.proxy, self.env),
        )

    def ratio(self, name: str) -> float:
        text = variable(self.env, name) or "1"
        if re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-\d+)?", text, re.I) and float(text) <= 1:
            return float(text)
        cause = "This is not a number from 0 to 1. To be safe, no trace is sent until this is fixed."
        self.problems.append(Problem(name, cause, "Write 0.25 for a quarter."))
        return 0.0


def _key(problem: Problem) -> str:
    return problem.subject.split(".", 2)[-1] if problem.subject.count(".") > 1 else ""
