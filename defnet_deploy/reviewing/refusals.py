"""The reasons for which the page must look afresh, rather than just show a message."""

from defnet_deploy.errors import DefnetError


class UnknownPhoto(DefnetError):
    def __init__(self) -> None:
        super().__init__("this photo is no longer in the results: it was withdrawn or renamed")


class StaleView(DefnetError):
    def __init__(self) -> None:
        super().__init__("this photo was changed elsewhere in the meantime; here it is as it is now")
