"""FastAPI without the defaults that reach other machines."""

from fastapi import FastAPI

from defnet_deploy import __version__


def private_app(openapi_url: str | None = None) -> FastAPI:
    return FastAPI(
        title="defnet",
        version=__version__,
        description="Retinal vessel segmentation. Not a medical device.",
        openapi_url=openapi_url,
        docs_url=None,  # These pages load their scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,
        # By default it hands requests to any OpenTelemetry exporter that the environment sets up.
        telemetry={
            "tracing": False,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
            "auto_configure": False,
        },
    )
