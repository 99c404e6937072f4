"""Prints a form's values and ticks onto its pages, so that each is read beside its label."""

import ctypes
import io
import logging
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from evitrail.errors import InvalidInput

_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_LARGEST_MARK = 12

# It advises rebuilding PDFium for each form that also has XFA, whose fields are read all the same.
logging.getLogger("pypdfium2").addHandler(logging.NullHandler())


def flattened(form: pdfium.PdfDocument) -> bytes:
    """`form` is newly opened, and is changed."""
    if form.get_formtype() == raw.FORMTYPE_XFA_FULL:
        # Its pages only ask for another viewer.
        raise InvalidInput("is a dynamic XFA form; print it to PDF from Adobe Reader")
    form.init_forms()
    for index in range(len(form)):
        with closing(form[index]) as page:
            marks = [_prepare(page, at) for at in range(raw.FPDFPage_GetAnnotCount(page))]
            if any(marks):
                page.gen_content()
            page.flatten()
    form.save(copy := io.BytesIO())
    return copy.getvalue()


def _prepare(page: pdfium.PdfPage, at: int) -> bool:
    """Hides an annotation that is no value. Says whether it wrote a mark in its place."""
    annotation = raw.FPDFPage_GetAnnot(page, at)
    kind = raw.FPDFAnnot_GetFormFieldType(page.formenv, annotation)
    is_field = raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET
    is_seen = is_field and not raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN
    if is_box := is_seen and kind in _BOXES:
        raw.FPDFAnnot_GetRect(annotation, box := raw.FS_RECTF())
        _write(page, "[x]" if raw.FPDFAnnot_IsChecked(page.formenv, annotation) else "[ ]", box)
    if is_box or not is_seen or kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
        raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
    raw.FPDFPage_CloseAnnot(annotation)
    return is_box


def _write(page: pdfium.PdfPage, mark: str, box: raw.FS_RECTF) -> None:
    """In the middle of the box, and narrow enough not to run into its label."""
    size = min(_LARGEST_MARK, 0.8 * abs(box.right - box.left))
    text = raw.FPDFPageObj_NewTextObj(page.pdf, b"Helvetica", size)
    wide = ctypes.create_string_buffer(f"{mark}\0".encode("utf-16-le"))
    raw.FPDFText_SetText(text, ctypes.cast(wide, raw.FPDF_WIDESTRING))
    place = (
        pdfium.PdfMatrix()
        .translate(-size / 2, -size / 3)
        .rotate(page.get_rotation(), ccw=True)
        .translate((box.left + box.right) / 2, (box.top + box.bottom) / 2)
    )
    raw.FPDFPageObj_Transform(text, *place.get())
    raw.FPDFPage_InsertObject(page, text)
