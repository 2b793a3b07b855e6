"""Copies DICOM attributes without decoding their text, which would alter bytes that do not fit the character set."""

from collections.abc import Iterable

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag, Tag, TagType
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, VR


def copy_attributes(source: Dataset, wanted: Iterable[TagType]) -> Dataset:
    """Those that are there. pydicom keeps an attribute's bytes only until its value is first read."""
    return Dataset({tag: _copy(source, tag) for tag in map(Tag, wanted) if tag in source})


def _copy(source: Dataset, tag: BaseTag) -> DataElement:
    stored = source.get_item(tag)
    kind = dictionary_VR(tag) if dictionary_has_tag(tag) else stored.VR
    if isinstance(stored, RawDataElement) and kind in CUSTOMIZABLE_CHARSET_VR:
        return DataElement(tag, kind, stored.value, validation_mode=config.IGNORE)
    if (element := source[tag]).VR == VR.SQ:
        return DataElement(tag, VR.SQ, [copy_attributes(item, item.keys()) for item in element.value])
    return element
