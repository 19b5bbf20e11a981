"""Small files of each format, made here so that a test shows what is in them."""

import io
import zipfile

import docx
import openpyxl


def pdf(*pages, trailer=""):
    """A line of text on each page. An empty string makes a page with none, as a scan has."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for text in pages:
        drawing = f"BT /F1 10 Tf 40 700 Td ({text}) Tj ET" if text else "0 0 99 99 re f"
        objects += [
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] "
            f"/Resources << /Font << /F1 3 0 R >> >> /Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        ]
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    ending = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + ending).encode()


def encrypted_pdf():
    key = "<" + "ab" * 32 + ">"
    return pdf("Secret", trailer=f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O {key} /U {key} >>")


def word(*parts):
    """A string is a paragraph, or a heading after "# ". A list of rows is a table."""
    document = docx.Document()
    for part in parts:
        if isinstance(part, list):
            table = document.add_table(len(part), len(part[0]))
            for row, values in zip(table.rows, part, strict=True):
                for cell, value in zip(row.cells, values, strict=True):
                    cell.text = value
        elif part.startswith("# "):
            document.add_heading(part[2:])
        else:
            document.add_paragraph(part)
    return document


def excel(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


def saved(document):
    document.save(content := io.BytesIO())
    return content.getvalue()


def zip_of_zeros(megabytes):
    archive = zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("word/document.xml", "w") as member:
        for _ in range(megabytes):
            member.write(bytes(2**20))
    return content.getvalue()
