#include "catalog/sql.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void sql_fail(struct catalog *catalog, int error, const char *cause)
{
    if (catalog->error)
        return;
    catalog->error = error;
    snprintf(catalog->cause, sizeof catalog->cause, "%s", cause ? cause : strerror(-error));
}

bool sql_check(struct catalog *catalog, int code)
{
    int system_error;

    switch (code) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        break;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        sql_fail(catalog, CATALOG_DAMAGED, sqlite3_errmsg(catalog->db));
        break;
    case SQLITE_BUSY:
        sql_fail(catalog, -EBUSY, "another program keeps it locked");
        break;
    case SQLITE_FULL:
        sql_fail(catalog, -ENOSPC, NULL);
        break;
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
        if (sqlite3_extended_errcode(catalog->db) == SQLITE_IOERR_CORRUPTFS)
            sql_fail(catalog, CATALOG_DAMAGED, "a sector of it cannot be read");
        system_error = sqlite3_system_errno(catalog->db);
        sql_fail(catalog, system_error ? -system_error : -EIO, NULL);
        break;
    default:
        sql_fail(catalog, -ECANCELED, sqlite3_errmsg(catalog->db));
    }
    return !catalog->error;
}

static sqlite3_stmt *prepare(struct catalog *catalog, const char *text)
{
    for (size_t i = 0; i < SQL_KEPT_STATEMENTS && !catalog->error; i++) {
        if (!catalog->kept[i].text) {
            catalog->kept[i].text = text;
            sql_check(catalog,
                      sqlite3_prepare_v2(catalog->db, text, -1, &catalog->kept[i].statement, NULL));
        }
        if (catalog->kept[i].text == text)
            return catalog->kept[i].statement;
    }
    sql_fail(catalog, -ENOBUFS, NULL);
    return NULL;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
    if (value->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(statement, index, value->number);
    if (value->type == SQLITE_TEXT)
        return sqlite3_bind_text(statement, index, value->bytes, -1, SQLITE_STATIC);
    return sqlite3_bind_blob(statement, index, value->number ? value->bytes : NULL,
                             (int)value->number, SQLITE_STATIC);
}

sqlite3_stmt *sql_bind(struct catalog *catalog, const char *text, const struct sql_value *values,
                       size_t count)
{
    sqlite3_stmt *statement = prepare(catalog, text);

    for (size_t i = 0; i < count && !catalog->error; i++)
        sql_check(catalog, bind_value(statement, (int)i + 1, &values[i]));
    return statement;
}

bool sql_next(struct catalog *catalog, sqlite3_stmt *statement)
{
    int code = catalog->error ? SQLITE_DONE : sqlite3_step(statement);

    if (code == SQLITE_ROW)
        return true;
    sql_check(catalog, code);
    sqlite3_reset(statement);
    return false;
}

int64_t sql_finish(struct catalog *catalog, sqlite3_stmt *statement)
{
    if (!sql_next(catalog, statement))
        return 0;

    int64_t number = sqlite3_column_int64(statement, 0);
    sql_check(catalog, sqlite3_reset(statement));
    return number;
}

int64_t sql_number(struct catalog *catalog, const char *text)
{
    return sql_finish(catalog, prepare(catalog, text));
}

void sql_script(struct catalog *catalog, const char *text)
{
    if (!catalog->error)
        sql_check(catalog, sqlite3_exec(catalog->db, text, NULL, NULL, NULL));
}

const char *sql_text(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);

    return text ? (const char *)text : "";
}

void sql_disconnect(struct catalog *catalog)
{
    for (size_t i = 0; i < SQL_KEPT_STATEMENTS; i++)
        sqlite3_finalize(catalog->kept[i].statement);
    memset(catalog->kept, 0, sizeof catalog->kept);
    sqlite3_close(catalog->db);
    catalog->db = NULL;
}
